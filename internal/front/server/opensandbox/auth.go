package opensandbox

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

const (
	keyHeader  = "OPEN-SANDBOX-API-KEY"
	passHeader = "X-EXECD-ACCESS-TOKEN"
)

func newSeal() cipher.AEAD {
	key := make([]byte, 32)
	_, _ = rand.Read(key)          // it never fails
	block, _ := aes.NewCipher(key) // nor do these, with such a key
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return seal
}

// pass returns a credential for one sandbox's commands and files, to which an SDK may not send its API key.
// It is the caller's token, sealed, so that it ends with that token and gives nothing else away.
func (c *call) pass() string {
	return base64.RawURLEncoding.EncodeToString(c.passes.Seal(nil, nil, []byte(c.key), []byte(c.box.id)))
}

// openPass returns "" for one that is not for this request.
func (c *call) openPass() string {
	sealed, err := base64.RawURLEncoding.DecodeString(c.r.Header.Get(passHeader))
	if err != nil || !strings.Contains(c.r.Pattern, "/proxy/") {
		return ""
	}
	key, _ := c.passes.Open(nil, nil, sealed, []byte(c.r.PathValue("sandbox")))
	return string(key)
}

func (c *call) authenticate() error {
	c.key = c.r.Header.Get(keyHeader)
	if c.key == "" {
		c.key = c.openPass()
	}
	token, err := c.service.Trail.Authenticate(c.ctx, c.key)
	if errors.Is(err, trail.ErrNoToken) {
		return problem{
			http.StatusUnauthorized,
			"INVALID_API_KEY",
			"the API key is unknown, expired or revoked, or the endpoint's token is not for this route " +
				"(`cordon token create` makes a key)",
		}
	}
	if err != nil {
		return service.Unrecorded(err)
	}
	noted := telemetry.RequestOf(c.ctx)
	noted.Tenant, noted.Token, c.by = token.Tenant, token.ID, tokens.Holder(token)
	if !tokens.Allows(token.Role, tokens.Agent) {
		return problem{http.StatusForbidden, "FORBIDDEN", "this needs a token of the role " + tokens.Agent}
	}
	c.tenant, err = c.service.Tenant(token.Tenant)
	return err
}
