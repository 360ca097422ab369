package filetree

// xattrs has the values of extended attributes by name.
// It is nil if they could not be read, and empty for a file that has none.
type xattrs map[string][]byte
