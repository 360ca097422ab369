package config

import (
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cordon-run/cordon"
)

const noiseHint = `write ignore = [{ op = "write", target = "~/.cache/tool" }]`

func setNoise(c *Config, s setting, trusted bool) error {
	if s.kind != unstable.Array && s.kind != unstable.ArrayTable {
		return invalid(s.origin, noiseHint, "the value is not a list")
	}
	for _, item := range s.items {
		noise, err := parseNoise(item)
		if err != nil {
			return err
		}
		item.text = describe(noise)
		if c.takesItem(s.key, item, trusted) {
			c.noise = append(c.noise, noise)
		}
	}
	return nil
}

func parseNoise(item value) (noise cordon.Noise, err error) {
	for _, field := range item.fields {
		switch field.key {
		case "op":
			var op string
			op, err = field.choice("read", "write", "connect", "request", "socket", "system", "env")
			noise.Op = cordon.Op(op)
		case "target":
			noise.Target = field.text
			if _, bad := path.Match(noise.Target, ""); bad != nil || field.kind != unstable.String {
				err = invalid(field.origin, noiseHint, "%.200q is not a pattern", field.text)
			}
		case "programs":
			var programs []value
			programs, err = field.strings(checkName)
			for _, program := range programs {
				noise.Programs = append(noise.Programs, program.text)
			}
		default:
			err = unknownKey(field, []string{"op", "target", "programs"})
		}
		if err != nil {
			return noise, err
		}
	}
	if noise.Op == "" || noise.Target == "" {
		return noise, invalid(item.origin, noiseHint, "an entry needs an op and a target")
	}
	return noise, nil
}

func setDefaultNoise(c *Config, s setting, trusted bool) error {
	text, err := s.choice("true", "false")
	if err != nil {
		return err
	}
	c.setSwitch(s, trusted, &c.noDefaultNoise, text == "false", true)
	return nil
}

func showNoise(c *Config) (shown []string) {
	for _, noise := range c.Policy.Ignore {
		shown = append(shown, describe(noise))
	}
	return shown
}

func describe(noise cordon.Noise) string {
	text := string(noise.Op) + " " + noise.Target
	if len(noise.Programs) > 0 {
		text += " by " + strings.Join(noise.Programs, ",")
	}
	if len(noise.Under) > 0 {
		text += " under " + strings.Join(noise.Under, ",")
	}
	if noise.UnlessFailed {
		text += " unless the command fails"
	}
	return text
}
