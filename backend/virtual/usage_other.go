//go:build !linux && !darwin && !windows

package virtual

import "errors"

func memoryOf(int) (int64, error) { return 0, errors.ErrUnsupported }
