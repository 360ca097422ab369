package environ

import (
	"slices"
	"strings"
)

// registryVariables hold the URLs of package registries, which may have a login in them.
var registryVariables = []string{
	"NPM_CONFIG_REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY", "PIP_INDEX_URL",
	"PIP_EXTRA_INDEX_URL", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "GOPROXY",
}

// passed returns what a command gets of an allowed variable.
// It keeps a registry's login only if allow has its very name.
func passed(name, value string, allow []string) string {
	if !slices.Contains(registryVariables, strings.ToUpper(name)) || slices.Contains(allow, name) {
		return value
	}
	parts := strings.Split(value, "://")
	for i := 1; i < len(parts); i++ {
		parts[i] = withoutLogin(parts[i])
	}
	return strings.Join(parts, "://")
}

// withoutLogin takes what follows a URL's scheme. An @ right after a slash starts an npm scope.
func withoutLogin(url string) string {
	for at := len(url) - 1; at > 0; at-- {
		if url[at] == '@' && url[at-1] != '/' {
			return url[at+1:]
		}
	}
	return url
}
