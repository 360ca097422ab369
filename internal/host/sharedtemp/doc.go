// Package sharedtemp lets an agent's file tools, which have the host's /tmp, and its commands, which have
// a private one, pass files to each other by the same path.
//
// A command is offered some of the user's own files, read-only unless the agent's own tool made them.
// Another program's owner-only files are not among them. What it writes gets the same name on the host,
// if that is free: a file as a hard link, which it cannot turn into a symlink, and a directory as a symlink.
package sharedtemp
