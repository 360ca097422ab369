//go:build !unix

package rpc

import "os"

func systemSignal(string) os.Signal { return nil }
