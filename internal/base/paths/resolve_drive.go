package paths

import (
	"fmt"
	"path"
	"strings"
)

// A driveLook returns a name as its directory spells it, and where it leads if it
// is a link. A drive's top is asked for too, as it can stand for another directory.
type driveLook func(path string) entry

// resolveDrives is Resolve by Windows's rules, under which ".." is taken out
// before any link is followed. It never looks at a share, as that is a log-in.
func (r *Resolver) resolveDrives(name string, look driveLook) (string, []Link, error) {
	var links []Link
	for whole, rounds := driveClean(name), 0; rounds <= MaxLinks; rounds++ {
		if !OnDrive(whole) {
			return whole, links, nil
		}
		resolved, rest := whole[:3], whole[3:]
		found := r.remember(resolved, look)
		for found.target == "" && rest != "" {
			var part string
			part, rest, _ = strings.Cut(rest, "/")
			dir := strings.TrimSuffix(resolved, "/") + "/"
			found = r.remember(dir+part, look)
			resolved = dir + found.name
		}
		target := strings.ReplaceAll(found.target, `\`, "/")
		if target == "" {
			return resolved, links, nil
		}
		if len(resolved) > 3 {
			links = append(links, Link{resolved, target})
		}
		switch {
		case OnDrive(target) || strings.HasPrefix(target, "//"):
		case target[0] == '/':
			target = resolved[:2] + target
		default:
			target = driveParent(resolved) + "/" + target
		}
		whole = driveClean(target + "/" + rest)
	}
	return "", nil, fmt.Errorf("%s: too many levels of symbolic links", name)
}

// remember keeps the first spelling of a missing name, so that all rules about it meet.
func (r *Resolver) remember(name string, look driveLook) entry {
	found, ok := r.seen[fold(name)]
	if !ok {
		found = look(name)
		if found.name == "" {
			found.name = path.Base(name)
		}
		if r.seen == nil {
			r.seen = map[string]entry{}
		}
		r.seen[fold(name)] = found
	}
	return found
}

func driveClean(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if rest, long := strings.CutPrefix(name, "//?/"); long && OnDrive(rest) {
		name = rest
	}
	switch {
	case OnDrive(name):
		return strings.ToUpper(name[:2]) + path.Clean(name[2:])
	case strings.HasPrefix(name, "//") && strings.Trim(name, "/") != "":
		return "/" + path.Clean(name)
	}
	return path.Clean(name)
}
