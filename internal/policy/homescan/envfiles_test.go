package homescan

import "testing"

func TestWhatAProjectNextDoorKeepsSecret(t *testing.T) {
	for name, want := range map[string]bool{
		".env": true, ".env.local": true, "prod.env": true, ".prod.env": true, ".npmrc": true,
		".env.example": false, "example.env": false, "go.env": false, "environment": false, "package.json": false,
	} {
		if got := isProjectSecret(name); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
