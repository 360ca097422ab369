package access

// Not all of /System, whose Volumes directory holds the user's files.
func init() {
	systemFolders = append(systemFolders,
		"/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple", "/Library/Developer",
		"/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app", "/var/db/dyld", "/var/db/timezone", "/var/select")
}
