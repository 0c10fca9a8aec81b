package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newDriversCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drivers",
		Short: "List the driver that leads, and its standbys",
		Long: `List the driver that is in charge of the cluster, and the standby drivers that
wait to take over from it. "muster driver --standby" starts one.`,
		Example: `  muster drivers`,
		Args:    argument("", 0, 0),
	}
	asJSON := jsonFlag(cmd)
	return connected(env, cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		drivers, err := c.Drivers(ctx)
		if err != nil {
			return err
		}
		return printList(drivers, *asJSON, "ROLE HOST PID SINCE ADDRESSES", func(d *client.DriverStatus) []string {
			return []string{d.Role, d.Host, number(d.PID), d.Since.Local().Format(time.DateTime), strings.Join(d.Addresses, ",")}
		})
	})
}
