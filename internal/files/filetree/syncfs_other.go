//go:build !linux

package filetree

const hasSyncfs = false

func syncfs(string) error { return nil }
