package hostcheck

import (
	"strings"
	"testing"
)

func TestTheHintNamesTheSettingAtFault(t *testing.T) {
	for setting, want := range map[string]string{
		"user/max_user_namespaces=0":                     "sysctl user.max_user_namespaces",
		"kernel/unprivileged_userns_clone=0":             "sysctl kernel.unprivileged_userns_clone",
		"kernel/apparmor_restrict_unprivileged_userns=1": "AppArmor",
		"kernel/unprivileged_userns_clone=1":             "container",
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got := namespaceHint(func(asked string) string { return map[string]string{name: value}[asked] }, true); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", setting, got)
		}
	}
}
