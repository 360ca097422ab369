//go:build !windows

package paths

func lookOnDrive(string) entry { return entry{} }
