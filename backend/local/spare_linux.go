package local

import "github.com/cordon-run/cordon/internal/linux/initproc"

func keepSpare() (stop func()) { return initproc.KeepSpare() }
