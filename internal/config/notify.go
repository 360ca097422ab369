package config

import "strconv"

// notifyKeys choose what runs unconfined when a request waits.
func (c *Config) notifyKeys() []key {
	// Its arguments may hold a token.
	program := func(c *Config) []string { return c.Notify[:min(len(c.Notify), 1)] }
	popup := func(c *Config) []string { return []string{strconv.FormatBool(c.Popup)} }
	return []key{
		ownFileOnly(key{"approval.notify", setNotify, program}),
		ownFileOnly(key{"approval.popup", setPopup, popup}),
	}
}

// ownFileOnly is stricter than [userOnly], which also takes a --policy file.
func ownFileOnly(k key) key {
	set := k.set
	k.set = func(c *Config, s setting, trusted bool) error {
		if c.reading != roleUser {
			return invalid(s.origin, "move it to "+UserFile(), "only your own config can set %s", s.key)
		}
		return set(c, s, trusted)
	}
	return k
}

func setNotify(c *Config, s setting, _ bool) error {
	items, err := s.strings(func(value) error { return nil })
	if err != nil {
		return err
	}
	c.Notify = []string{}
	for _, item := range items {
		c.Notify = append(c.Notify, item.text)
	}
	c.takes(s, true)
	return nil
}

func setPopup(c *Config, s setting, _ bool) (err error) {
	c.Popup, err = s.boolean()
	c.takes(s, true)
	return err
}
