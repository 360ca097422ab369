// Package secrets reads the values of a policy's secrets, outside the sandbox, and makes their stand-ins.
package secrets

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/policy/mask"
)

// A Binding says that a stand-in turns into a value on the way to some hosts. It allows no host.
type Binding struct {
	// Name is what a result calls it.
	Name string `json:"name"`
	// StandIn must be long enough not to occur by chance.
	StandIn string `json:"stand_in"`
	// These are as in [cordon.Secret].
	Hosts     []string `json:"hosts"`
	Query     bool     `json:"query,omitempty"`
	PlainHTTP bool     `json:"plain_http,omitempty"`

	// Value is used unless Fetch is set.
	Value string `json:"value,omitempty"`
	// Fetch is called for each allowed request that has the stand-in, also for several at once. The command
	// is told its error, and gets a 403. ctx ends when the client gives up.
	Fetch func(ctx context.Context, use Use) (string, error) `json:"-"`

	// Forms, if set, returns the stand-ins that the command has been given, which all end in Ending.
	// A renewed JSON Web Token gets a new one, as clients read its claims.
	Forms  func() []string `json:"-"`
	Ending string          `json:"ending,omitempty"`
	// Renewal is set for a refresh token.
	Renewal *Renewal `json:"renewal,omitempty"`
}

// A Use is a request that needs a value.
type Use struct {
	Request hosts.Request
	// Authority is Request.To as a URL names it, such as localhost for an address. Logins are kept under that name.
	Authority string
	// Service is that parameter of the query, by which git tells a push from a fetch.
	Service string
	// Require reports whether a request rule or a grant covers this rule, whether or not its host is allowed.
	// If none does, the request is a denial that proposes the rule, and waits for a person where it can.
	Require func(rule string) bool
}

// A shorter value would be replaced where a response has it by chance.
const (
	minValue = 6
	maxValue = 16 << 10
)

// A BoundStore has values with their own hosts and terms. It is asked for every entry of a policy.
type BoundStore interface {
	cordon.SecretStore
	ValueFor(ctx context.Context, secret cordon.Secret, network cordon.Network) (string, error)
}

// StandIn returns what a command gets in place of a value.
func StandIn(name, value string) string { return mask.SameShape(name, value) }

// Read returns a binding for each secret of a valid policy. store may be nil.
func Read(ctx context.Context, policy cordon.Policy, store cordon.SecretStore) (bindings []Binding, err error) {
	values := map[string]string{}
	_, bound := store.(BoundStore)
	for _, secret := range policy.Network.Secrets {
		if bound || values[secret.Name] == "" {
			values[secret.Name], err = readOne(ctx, secret, policy, store)
		}
		if err != nil {
			return nil, err
		}
		value := values[secret.Name]
		bindings = append(bindings, Binding{
			Name:      secret.Name,
			StandIn:   StandIn(secret.Name, value),
			Hosts:     hosts.WithoutBorrowed(secret.Hosts),
			Query:     secret.Query,
			PlainHTTP: secret.PlainHTTP,
			Value:     value,
		})
	}
	return bindings, nil
}

func readOne(
	ctx context.Context, secret cordon.Secret, policy cordon.Policy, store cordon.SecretStore,
) (string, error) {
	var value string
	var err error
	hint := "give it a value, or take it out of the policy"
	if bound, ok := store.(BoundStore); ok {
		value, err = bound.ValueFor(ctx, secret, policy.Network)
	} else if store != nil {
		value, err = store.Value(ctx, secret.Name)
	} else {
		value, hint, err = fromSource(ctx, secret, policy)
	}
	if err == nil {
		value, err = Clean(value)
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", cordon.GatePolicy.Refuse(hint, "the secret %s cannot be used: %v", secret.Name, err)
	}
	return value, nil
}

// Clean returns a value without the space around it, and what is wrong with it. The error does not quote it.
func Clean(value string) (string, error) {
	value = strings.TrimSpace(string(textfmt.Decode([]byte(value))))
	return value, check(value)
}

func check(value string) error {
	switch {
	case value == "":
		return errors.New("its value is empty, or not set")
	case len(value) < minValue || len(value) > maxValue:
		return fmt.Errorf("its value must have from %d bytes to %d KiB", minValue, maxValue>>10)
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return errors.New("its value has several lines or a control character, which no HTTP header can hold")
	}
	return nil
}

// Environment sets each binding's variable to its stand-in, and replaces its value in the other variables.
func Environment(env []string, bindings []Binding) []string {
	for _, binding := range bindings {
		env = environ.Set(env, binding.Name, binding.StandIn)
		for i, entry := range env {
			name, value, _ := strings.Cut(entry, "=")
			env[i] = name + "=" + strings.ReplaceAll(value, binding.Value, binding.StandIn)
		}
	}
	return env
}
