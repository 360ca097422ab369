package secrets

import "context"

// A Renewal makes a binding that of an OAuth refresh token. Its value goes only into the body of
// a refresh request to Path, and the command gets stand-ins for the tokens in the answer.
type Renewal struct {
	Path string `json:"path"`
	// Begin returns the refresh token. No other renewal of the login begins until end is called.
	Begin func(ctx context.Context) (refresh string, end func(), err error) `json:"-"`
	// Store saves the server's tokens, and returns their stand-ins.
	Store func(Tokens) (Tokens, error) `json:"-"`
}

// Tokens is the answer to a refresh request, as in RFC 6749. All but Access may be missing.
type Tokens struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
	ID      string `json:"id_token"`
	// These are in seconds.
	ExpiresIn        float64 `json:"expires_in"`
	RefreshExpiresIn float64 `json:"refresh_token_expires_in"`
}
