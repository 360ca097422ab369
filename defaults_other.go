//go:build !windows

package cordon

var systemHidden, systemEnv []string
