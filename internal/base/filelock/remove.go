package filelock

import "os"

// Remove removes a locked file and closes it. A file that stays means the same as none.
func Remove(file *os.File) {
	err := os.Remove(file.Name())
	_ = file.Close()
	if err == nil || os.IsNotExist(err) {
		return
	}
	_ = os.Remove(file.Name()) // Windows removes no file that is open
}
