package filelock

import "os"

// Remove removes a locked file and closes it. A file that stays means the same as none.
func Remove(file *os.File) {
	err := os.Remove(file.Name())
	if _ = file.Close(); os.IsNotExist(err) || err == nil {
		return
	}
	_ = os.Remove(file.Name()) // Windows removes no file that is open
}
