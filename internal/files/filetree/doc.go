// Package filetree describes changes to files, judges them by the policy, and makes them on this host.
// Previews and the undo of any run use it, and so do the backends whose commands do not see this host's files.
//
//	Entry, Change, Diff    what a name holds, and what became of it     entry.go, change.go
//	Folder.Scan            what the policy lets a command have          scan.go
//	Folder.Forbidden       which changes the policy forbids             judge.go
//	engine                 builds an entry beside its name              engine.go
//
// What the engine has built takes its place in one of two ways:
//
//	Journal.Plan, Run      all or nothing, safe across kill -9, with an undo    transaction.go
//	Folder.Apply           name by name, for changes that exist nowhere else    merge.go
//
// One journal can also make the changes of several others, which then follow it: see follow.go.
//
// It follows no symlink, and trusts nothing that comes from elsewhere.
package filetree
