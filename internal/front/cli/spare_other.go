//go:build !linux

package cli

func dropSpare() {}

func restoreScheduling() {}
