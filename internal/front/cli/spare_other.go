//go:build !linux

package cli

func dropSpare() {}

func restoreTimers() {}

func tunePages() (done func()) { return func() {} }
