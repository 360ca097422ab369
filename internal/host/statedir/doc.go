// Package statedir manages what Cordon keeps in its state directory, apart from the database.
// No command can reach the state directory itself; each run is shown only its own part.
//
//	workspaces/HASH/    what lasts between the runs in one workspace     private_*.go
//	    lock            shared by each run; names the workspace          private_lock.go
//	    tmp/            the command's /tmp                               private_linux.go
//	    skills/         its copies of skills                             private_skill.go
//	    overlays/       its changes to the host's tool caches            overlay_*.go
//	scratch/ID/work     a throw-away workspace                           scratch.go
//	sandboxes/NAME/     a lasting sandbox                                sandboxes.go
//	resumable/ID/       what one keeps while its daemon is gone          resumable.go
//	left-temp/          leads to ended ones' files in the host's /tmp    sandboxtemp.go
//	temp-claims/        what agents' own tools have made there           package sharedtemp
//	temp-mentions/      the names of mktemp's that models have given     package sharedtemp
//	tenants/NAME/       the state and workspaces of a server's tenant    tenants.go
//	previews/HASH/      kept previews, which package preview fills       layout.go
//	undo/HASH/RUN/      what a run changed, which package undo fills     gc_undo.go
//	console/            pages that lead to unused links of the console
//	collected           when garbage was last collected                  gc_schedule.go
//
// The gc_*.go files remove private directories: on request in gc_clean.go, and by age and size in
// gc_collect.go. The collector and the overlays' syncer outlive a run, so detached_linux.go starts
// each as a process. queue.go has the queue, made of lock files, in which runs wait for their turn.
//
// Whatever is in use is locked, so the kernel frees it when its process dies.
package statedir
