package access

import (
	"reflect"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
)

type fieldKind int

const (
	opens     fieldKind = iota + 1 // Opened returns it and Widen adds to it
	restricts                      // Restrictions carries it
	isLimit                        // the functions on Limits cover it
	oneSided                       // no function here carries it from one policy to another
)

// A field that is one-sided also needs a decision in Tighten, in Intersect and in the worker's ceiling.
var fieldKinds = map[string]fieldKind{
	"Files.Read":              opens,
	"Files.Write":             opens,
	"Network.Hosts":           opens,
	"Network.Sockets":         opens,
	"Network.GrantedRequests": opens,

	"Mode":            restricts,
	"Files.ReadScope": restricts,
	"Files.Hide":      restricts,
	"Files.Mask":      restricts,
	"Files.Protect":   restricts,
	"Files.Seal":      restricts,
	"RefuseMissing":   restricts,

	"Limits.Timeout":        isLimit,
	"Limits.Grace":          isLimit,
	"Limits.Memory":         isLimit,
	"Limits.MaxProcs":       isLimit,
	"Limits.MaxOutput":      isLimit,
	"Limits.MaxTotalOutput": isLimit,

	"Workspace":        oneSided,
	"Files.Copies":     oneSided,
	"Files.MovedFrom":  oneSided,
	"Network.Resolve":  oneSided,
	"Network.Requests": oneSided,
	"Network.Secrets":  oneSided,
	"Ceiling.Requests": oneSided,
	"Env":              oneSided,
	"Observe":          oneSided,
	"Ignore":           oneSided,
	"Ceiling.Read":     oneSided,
	"Ceiling.Write":    oneSided,
	"Ceiling.Hosts":    oneSided,
	"Ceiling.Sockets":  oneSided,
	"Ceiling.Env":      oneSided,
	"Ask":              oneSided,
	"AcceptUnconfined": oneSided,
	"Host":             oneSided,
	"Sandbox":          oneSided, "Hooked": oneSided,
}

// leafFields returns the fields below a struct that are not structs themselves, by dotted name.
func leafFields(v reflect.Value) map[string]reflect.Value {
	leaves := map[string]reflect.Value{}
	for i := range v.NumField() {
		name := v.Type().Field(i).Name
		if v.Field(i).Kind() != reflect.Struct {
			leaves[name] = v.Field(i)
			continue
		}
		for inner, leaf := range leafFields(v.Field(i)) {
			leaves[name+"."+inner] = leaf
		}
	}
	return leaves
}

func unrestricted() cordon.Policy {
	return cordon.Policy{Mode: cordon.ModeWorkspaceWrite, Files: cordon.Files{ReadScope: cordon.ReadAll}}
}

// differingIn returns an unrestricted policy with one field changed.
func differingIn(t *testing.T, name string) cordon.Policy {
	t.Helper()
	p := unrestricted()
	field := leafFields(reflect.ValueOf(&p).Elem())[name]
	switch field.Kind() {
	case reflect.String:
		field.SetString("other")
	case reflect.Bool:
		field.SetBool(true)
	case reflect.Int, reflect.Int64:
		field.SetInt(1)
	case reflect.Slice:
		field.Set(reflect.MakeSlice(field.Type(), 1, 1))
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
	default:
		t.Fatalf("%s is a %s, which this test cannot set", name, field.Kind())
	}
	return p
}

func TestEveryFieldOfAPolicyIsNarrowedAsItsKindSays(t *testing.T) {
	fields := leafFields(reflect.ValueOf(cordon.Policy{}))
	if len(fields) != len(fieldKinds) {
		t.Errorf("a policy has %d fields, and %d have a kind", len(fields), len(fieldKinds))
	}
	for name := range fields {
		if fieldKinds[name] == 0 {
			t.Errorf("%s has no kind: give it a rule in narrow.go or limits.go, and list it here", name)
			continue
		}
		other := differingIn(t, name)
		limited := unrestricted()
		limited.Limits = LowerLimits(limited.Limits, other.Limits)
		for kind, p := range map[fieldKind]cordon.Policy{
			opens:     Widen(unrestricted(), Opened(other)),
			restricts: RestrictionsOf(other).AddTo(unrestricted()),
			isLimit:   limited,
		} {
			for changed, value := range leafFields(reflect.ValueOf(p)) {
				before := leafFields(reflect.ValueOf(unrestricted()))[changed]
				differs := !reflect.DeepEqual(value.Interface(), before.Interface())
				if differs != (changed == name && kind == fieldKinds[name]) {
					t.Errorf("with %s set, the functions of kind %d leave %s at %v", name, kind, changed, value)
				}
			}
		}
	}
}

func TestEveryLimitIsCombinedAndChecked(t *testing.T) {
	for i := range reflect.TypeFor[cordon.Limits]().NumField() {
		field := reflect.TypeFor[cordon.Limits]().Field(i)
		with := func(n int64) (limits cordon.Limits) {
			reflect.ValueOf(&limits).Elem().Field(i).SetInt(n)
			return limits
		}
		for _, c := range []struct{ a, b, or, lower, capped int64 }{
			{0, 0, 0, 0, 0},
			{0, 5, 5, 5, 0},
			{5, 0, 5, 5, 5},
			{5, 5, 5, 5, 5},
			{3, 5, 3, 3, 3},
			{7, 5, 7, 5, 5},
		} {
			a, b := with(c.a), with(c.b)
			got := [3]cordon.Limits{LimitsOr(a, b), LowerLimits(a, b), CapLimits(a, b)}
			if got != [3]cordon.Limits{with(c.or), with(c.lower), with(c.capped)} {
				t.Errorf("%s, %+v: got %+v", field.Name, c, got)
			}
			if over := FirstExcess(a, b); (over != nil) != (c.capped != c.a) {
				t.Errorf("%s, %+v: the excess is %+v", field.Name, c, over)
			}
		}
		key := "limits." + strings.TrimSuffix(field.Tag.Get("json"), "_ns")
		over := FirstExcess(with(7), with(5))
		if over == nil || over.Key != key || over.Asked[0] != '7' || over.Most[0] != '5' {
			t.Errorf("%s: the excess is %+v", field.Name, over)
		}
		if !HasNegativeLimit(with(-1)) || HasNegativeLimit(with(1)) {
			t.Errorf("%s: its sign is misjudged", field.Name)
		}
	}
}
