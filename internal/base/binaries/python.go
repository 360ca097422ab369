package binaries

import (
	"io/fs"
	"os"
	"path/filepath"
)

// PythonPackage returns the Python package that came with this program in a virtual environment.
// That often lies in the workspace, and the package decides which binary the caller starts.
func PythonPackage() []string {
	self, err := os.Executable()
	if err != nil {
		return nil
	}
	return pythonPackageOf(self)
}

func pythonPackageOf(self string) (paths []string) {
	venv := filepath.Dir(filepath.Dir(self))
	if _, err := os.Lstat(filepath.Join(venv, "pyvenv.cfg")); err != nil {
		return nil
	}
	for _, site := range []string{"lib/*/site-packages/", "Lib/site-packages/"} {
		for _, name := range []string{"cordon_sandbox", "cordon_sandbox-*.dist-info"} {
			found, _ := fs.Glob(os.DirFS(venv), site+name) // the patterns are valid
			for _, path := range found {
				paths = append(paths, filepath.Join(venv, path))
			}
		}
	}
	return paths
}
