package filetree

// A Xattrs has the values by name. It is nil if they could not be read, and empty for a file that has none.
type Xattrs map[string][]byte
