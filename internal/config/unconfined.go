package config

import (
	"slices"

	"github.com/cordon-run/cordon/internal/policy/access"
)

// unconfinedKey is the user's alone: not even a trusted workspace can accept this for them.
func (c *Config) unconfinedKey() key {
	return userOnly(opening("accept_unconfined", &c.Policy.AcceptUnconfined, func(v value) error {
		if !slices.Contains(access.Unconfinable, v.text) {
			return invalid(v.origin, access.UnconfinedHint, "%.80q cannot be left unconfined", v.text)
		}
		return nil
	}))
}
