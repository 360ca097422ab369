package cli

import (
	"crypto/rand"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	tokenVariable = "CORDON_MCP_TOKEN"
	shortestToken = 16
	longestToken  = 1024
)

// http fills in the host's address and token. It returns the token's file, if there is one to hide.
func (f *mcpFlags) http(cmd *cobra.Command, h *MCPHost) (file string, err error) {
	token, given := os.LookupEnv(tokenVariable)
	_ = os.Unsetenv(tokenVariable) // so that no policy passes it on
	switch flags := cmd.Flags(); {
	case f.listen == "" && flags.Changed("listen"):
		return "", usage(cmd, "--listen is empty")
	case f.listen == "" && flags.Changed("token-file"):
		return "", usage(cmd, "--token-file is for HTTP, so it goes with --listen")
	case f.listen == "":
		return "", nil
	case flags.Changed("token-file"):
		token, file, err = readToken(f.tokenFile)
		if err != nil {
			return "", usage(cmd, "--token-file: %v", err)
		}
		given = true
	case !given:
		token = rand.Text()
	}
	if !validToken(token) {
		return "", usage(cmd,
			"the bearer token must be %d to %d printable ASCII characters, with no space", shortestToken, longestToken)
	}
	h.Listen, h.Token = f.listen, token
	h.Listening = func(url string) {
		if !given {
			notice("the bearer token is %s", token)
		}
		notice("serving MCP at %s", url)
	}
	return file, nil
}

func validToken(token string) bool {
	if len(token) < shortestToken || len(token) > longestToken {
		return false
	}
	return !strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' })
}

func readToken(path string) (token, regular string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		regular = paths.Canonical(path)
	}
	data, err := io.ReadAll(io.LimitReader(file, 2*longestToken))
	return strings.TrimSpace(string(data)), regular, err
}
