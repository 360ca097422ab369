// Package spread has Landlock keep a hidden file closed while no mount covers it.
//
// A mount goes with the file that it is on. When the host creates or replaces a hidden file during a run, as tools do
// to save a token, a moment passes until it is covered. So Landlock judges the reading of files too. It cannot deny
// inside what it allows, and a directory above a hidden place is therefore spread: each of its other entries gets a
// rule in its place.
//
// What comes into such a directory later has no rule. The broker opens that for the command.
package spread
