package binaries

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// NPMPackage returns the npm package that this program came in, and the links that lead to it.
// They often lie in the workspace, and the caller runs their code unconfined.
func NPMPackage() []string {
	self, err := os.Executable()
	if err != nil || !strings.Contains(self, "node_modules") {
		return nil
	}
	// macOS gives the path that was started, which may be the link in .bin.
	if resolved, err := filepath.EvalSymlinks(self); err == nil {
		self = resolved
	}
	return npmPackageOf(self)
}

func npmPackageOf(self string) (paths []string) {
	pkg := filepath.Dir(filepath.Dir(self))
	if filepath.Base(filepath.Dir(self)) != "libexec" || filepath.Base(filepath.Dir(pkg)) != "node_modules" {
		return nil
	}
	// pnpm keeps a package further down, and links to it from the outer node_modules.
	for dir := pkg; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) != "node_modules" {
			continue
		}
		paths = append(paths, filepath.Join(dir, filepath.Base(pkg)))
		for _, command := range []string{light, light + ".cmd", light + ".ps1"} {
			paths = append(paths, filepath.Join(dir, ".bin", command))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	})
}
