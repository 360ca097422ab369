//go:build !linux

package paths

import "os"

func readLink(path string) (string, error) { return os.Readlink(path) }

func withoutLinks(string) bool { return false }
