package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/opensandbox"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/backend/worker"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
)

func newBackend(state string, settings config.Backends) (cordon.Backend, error) {
	switch w, o := settings.Worker, settings.OpenSandbox; settings.Name {
	case "worker":
		token, err := readSecret("worker.token_file", w.TokenFile)
		return worker.New(state, worker.Options{Address: w.Address, Token: token, CAFile: w.CAFile}), err
	case "opensandbox":
		key, err := readSecret("opensandbox.api_key_file", o.APIKeyFile)
		return opensandbox.New(opensandbox.Options{
			URL:      o.URL,
			APIKey:   key,
			Image:    o.Image,
			WorkDir:  o.WorkDir,
			Env:      o.Env,
			Timeout:  o.Timeout,
			Lifetime: o.Lifetime,
			Reuse:    o.Reuse,
		}), err
	default:
		return virtual.New(state, virtual.Options(settings.Virtual)), nil
	}
}

func unusable(setting string, err error, hint string) error {
	return cordon.GatePolicy.Refuse(hint, "%s: %v", setting, err)
}

// readSecret returns "" for no file.
func readSecret(setting, path string) (string, error) {
	const hint = "name a readable file that holds it on one line"
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", unusable(setting, err, hint)
	}
	defer file.Close()
	data, err := paths.ReadAtMost(file, 4<<10)
	if err != nil {
		return "", unusable(setting, err, hint)
	}
	secret := strings.TrimSpace(string(textfmt.Decode(data)))
	if secret == "" || strings.Contains(secret, "\n") {
		return "", unusable(setting, fmt.Errorf("%s is empty, or has more than one line", path), hint)
	}
	return secret, nil
}
