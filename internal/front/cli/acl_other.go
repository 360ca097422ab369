//go:build !windows

package cli

import "github.com/spf13/cobra"

func (*app) systemCommands() []*cobra.Command { return nil }
