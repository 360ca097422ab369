package cli

import (
	"context"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// Go reports the closing of the console as SIGTERM.
var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

func inForeground() bool { return true }

func discardInput() { _ = windows.FlushConsoleInputBuffer(windows.Stdin) }

// readLine returns what is typed, or nothing once ctx has ended.
func readLine(ctx context.Context) string {
	typed := make(chan string, 1)
	go func() {
		line := make([]byte, 4096)
		n, _ := os.Stdin.Read(line)
		typed <- string(line[:n])
	}()
	select {
	case line := <-typed:
		return line
	case <-ctx.Done():
		_ = windows.CancelIoEx(windows.Stdin, nil) // or the read takes the next keys
		return ""
	}
}
