package statedir

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/windows"
)

// volumeOf names the file system that a path is on, or is empty. Another disk can get the same letter.
func volumeOf(path string) string {
	dir, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer dir.Close()
	var info windows.ByHandleFileInformation
	if windows.GetFileInformationByHandle(windows.Handle(dir.Fd()), &info) != nil {
		return ""
	}
	return strconv.FormatUint(uint64(info.VolumeSerialNumber), 16)
}

func spaceOf(info fs.FileInfo) int64 { return info.Size() }
