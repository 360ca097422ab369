//go:build !unix && !windows

package binaries

import "errors"

func replace(string, []string) error {
	return errors.New("this system cannot replace a process, so run that program yourself")
}
