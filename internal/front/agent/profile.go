package agent

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

//go:embed profiles/*.toml
var builtIn embed.FS

const (
	profileFormat = 1
	maxProfile    = 256 << 10
)

// A Profile says what an agent needs. docs/reference/agents.md has the meaning of each key.
type Profile struct {
	// Name is the built-in one's, or the file's without its extension. Path is empty for a built-in one.
	Name string `toml:"-"`
	Path string `toml:"-"`
	Text []byte `toml:"-"`

	Format     int               `toml:"format"`
	Program    string            `toml:"program"`
	Args       []string          `toml:"args"`
	Hook       string            `toml:"hook"`
	Hosts      []string          `toml:"hosts"`
	Requests   []string          `toml:"requests"`
	Pass       []string          `toml:"pass"`
	Set        map[string]string `toml:"set"`
	Write      []string          `toml:"write"`
	Protect    []string          `toml:"protect"`
	Ignore     []cordon.Noise    `toml:"ignore"`
	ReadOnlyIf map[string]string `toml:"read_only_if"`
	Dirs       []Dir             `toml:"dir"`
	Providers  []Provider        `toml:"provider"`
	Logins     []Login           `toml:"login"`
	Texts      map[string]string `toml:"text"`
}

// A Dir is where an agent keeps its files.
type Dir struct {
	Path     string `toml:"path"`
	Variable string `toml:"variable"`
	// Parent says that the variable names the directory around Path.
	Parent   bool     `toml:"parent"`
	State    []string `toml:"state"`
	Settings []string `toml:"settings"`
	// Private are the directories in which the agent has other programs, such as git, keep its own files.
	Private []string `toml:"private"`
	// Logins are the files of logins that Cordon cannot stand in for.
	Logins []string          `toml:"logins"`
	Files  []File            `toml:"file"`
	Links  map[string]string `toml:"links"`
}

// A File is one of which the agent gets a copy.
type File struct {
	Name string `toml:"name"`
	// Path is where it is unless the directory's variable is set, if that is not in the directory.
	Path    string   `toml:"path"`
	Keep    []string `toml:"keep"`
	Protect []string `toml:"protect"`
	Pin     []string `toml:"pin"`
	Quiet   []string `toml:"quiet"`
	// Types has "string" or "boolean" for a key. An agent may ignore a whole file in which one has another type.
	Types   map[string]string `toml:"types"`
	Secrets []string          `toml:"secrets"`
	Login   bool              `toml:"login"`
	Add     map[string]any    `toml:"add"`
}

// A Provider is a service that takes a key. Keys and URLs list sources: $VARIABLE, FILE:KEY.KEY, or
// $FILE:KEY.KEY for a setting that names a variable. With a * among the keys, there is one provider for each.
type Provider struct {
	Hosts []string `toml:"hosts"`
	URLs  []string `toml:"urls"`
	Keys  []string `toml:"keys"`
}

// A Login is a pair of OAuth tokens in a JSON file.
type Login struct {
	File           string   `toml:"file"`
	Access         string   `toml:"access"`
	Refresh        string   `toml:"refresh"`
	ID             string   `toml:"id"`
	Expires        string   `toml:"expires"`
	RefreshExpires string   `toml:"refresh_expires"`
	Renewed        string   `toml:"renewed"`
	TokenURL       string   `toml:"token_url"`
	Hosts          []string `toml:"hosts"`
	URLs           []string `toml:"urls"`
	Requests       []string `toml:"requests"`
}

// Names lists the built-in profiles, which are also the hooks that a profile can name.
func Names() []string { return []string{"claude", "codex", "gemini", "opencode"} }

// Load returns the built-in profile of this name, or else the one in this file.
func Load(name string) (*Profile, error) {
	p := &Profile{Name: strings.ToLower(name)}
	var err error
	if slices.Contains(Names(), p.Name) {
		p.Text, err = builtIn.ReadFile("profiles/" + p.Name + ".toml")
	} else {
		err = p.read(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, cordon.GateArguments.Refuse("choose "+strings.Join(Names(), ", ")+" or the path of a profile",
			"%.200q is neither an agent nor a file", name)
	}
	if err == nil {
		err = p.parse()
	}
	if err != nil {
		return nil, cordon.GatePolicy.Refuse("`cordon agent claude --print-profile` prints one to start from",
			"the profile %s cannot be used: %v", name, err)
	}
	return p, nil
}

func (p *Profile) read(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	p.Path, _ = filepath.Abs(name)
	p.Name = strings.TrimSuffix(filepath.Base(name), filepath.Ext(name))
	p.Text, err = paths.ReadAtMost(file, maxProfile)
	return err
}

func (p *Profile) parse() error {
	err := toml.NewDecoder(bytes.NewReader(textfmt.Decode(p.Text))).DisallowUnknownFields().Decode(p)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown key %q", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return err
	}
	return p.check()
}

func (p *Profile) check() error {
	switch {
	case p.Format > profileFormat:
		return fmt.Errorf("its format is %d, and this Cordon reads %d", p.Format, profileFormat)
	case p.Program == "":
		return errors.New("it names no program")
	case p.Hook != "" && !slices.Contains(Names(), p.Hook):
		return fmt.Errorf("hook is %q, and not one of %s", p.Hook, strings.Join(Names(), ", "))
	}
	files := map[string]bool{}
	for _, dir := range p.Dirs {
		if err := dir.check(files); err != nil {
			return err
		}
	}
	for name := range p.Texts {
		if !isEntry(name) || strings.Contains(name, "/") {
			return fmt.Errorf("%q under [text] is not a file's name", name)
		}
	}
	var sources []string
	for source := range p.ReadOnlyIf {
		sources = append(sources, source)
	}
	for _, provider := range p.Providers {
		sources = slices.Concat(sources, provider.Keys, provider.URLs)
	}
	for _, login := range p.Logins {
		if !files[login.File] || formatOf(login.File) != jsonFormat || login.Access == "" {
			return errors.New("a [[login]] needs access, and a file that is a JSON [[dir.file]]")
		}
		sources = append(sources, login.URLs...)
	}
	for _, text := range sources {
		if s := parseSource(text); s.variable == "" && !files[s.file] {
			return fmt.Errorf("%.80q is neither $VARIABLE nor FILE:KEY with the name of a [[dir.file]]", text)
		}
	}
	return nil
}

// check adds the names of the directory's files to files.
func (d Dir) check(files map[string]bool) error {
	if !strings.HasPrefix(d.Path, "~/") && !path.IsAbs(d.Path) {
		return fmt.Errorf("the path %q of a [[dir]] is neither absolute nor starts with ~/", d.Path)
	}
	names := slices.Concat(d.State, d.Settings, d.Private, d.Logins, slices.Collect(maps.Keys(d.Links)))
	for _, file := range d.Files {
		switch {
		case !d.isReplaced():
			return fmt.Errorf("a copy of %s needs a variable that moves %s, and state other than ./", file.Name, d.Path)
		case files[file.Name]:
			return fmt.Errorf("two files have the name %s", file.Name)
		}
		if err := file.check(); err != nil {
			return err
		}
		files[file.Name], names = true, append(names, file.Name)
	}
	for _, name := range names {
		if !isEntry(strings.TrimSuffix(name, "/")) && name != wholeDir {
			return fmt.Errorf("%q is not a path inside %s", name, d.Path)
		}
	}
	return nil
}

func (f File) check() error {
	for _, key := range f.Keep {
		isTopLevelTOML := formatOf(f.Name) == tomlFormat && !strings.Contains(key, ".")
		if formatOf(f.Name) != jsonFormat && !isTopLevelTOML {
			return fmt.Errorf("keep is only for JSON and TOML's top-level keys, and not for %s in %s", key, f.Name)
		}
	}
	for key, name := range f.Types {
		if name != "string" && name != "boolean" {
			return fmt.Errorf("the type of %s is %q, and neither string nor boolean", key, name)
		}
	}
	return nil
}

// wholeDir, as state, makes all of a directory writable.
const wholeDir = "./"

// isReplaced reports whether the agent is pointed at another directory in this one's place.
func (d Dir) isReplaced() bool { return d.Variable != "" && !slices.Contains(d.State, wholeDir) }

// isCache is true of a directory in which nobody looks for a file later.
func (d Dir) isCache() bool { return d.Variable == "XDG_CACHE_HOME" }

func isEntry(name string) bool { return name != "." && fs.ValidPath(name) }

// A source says where a value is.
type source struct {
	variable, file string
	key            keyPath
	// indirect says that the file has the name of the variable.
	indirect bool
}

func parseSource(text string) source {
	rest, isVariable := strings.CutPrefix(text, "$")
	file, key, inFile := strings.Cut(rest, ":")
	switch {
	case inFile:
		return source{file: file, key: parseKey(key), indirect: isVariable}
	case isVariable:
		return source{variable: rest}
	}
	return source{}
}
