package cli

import "golang.org/x/sys/windows"

// openInBrowser may fail, as the link is printed either way.
func openInBrowser(file string) {
	if name, err := windows.UTF16PtrFromString(file); err == nil {
		_ = windows.ShellExecute(0, nil, name, nil, nil, windows.SW_SHOWNORMAL)
	}
}
