//go:build !linux

package local

func keepSpare() (stop func()) { return func() {} }
