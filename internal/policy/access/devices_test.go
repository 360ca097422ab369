package access

import (
	"slices"
	"testing"

	"github.com/cordon-run/cordon/internal/base/sysinfo"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// TODO(lead): delete this test once package mounts uses sysinfo.HarmlessDevices.
func TestThePolicyKnowsTheDevicesThatAreMounted(t *testing.T) {
	if !slices.Equal(sysinfo.HarmlessDevices, mounts.HarmlessDevices) {
		t.Errorf("the policy has %q, and the mounts %q", sysinfo.HarmlessDevices, mounts.HarmlessDevices)
	}
}
