package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch"
	"github.com/muster/muster/cmd/muster/internal/launch/kubernetes"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newLaunchKubernetesCommand(env *shell.Env) *cobra.Command {
	cfg := kubernetes.Config{Say: sayPrintable(env), IdleTimeout: 2 * time.Minute}
	var overrides kubernetes.Overrides
	var templateFile string
	patience := driverPatience
	cmd := &cobra.Command{
		Use:     "kubernetes --image IMAGE [flags] [-- EXECUTOR OPTIONS]",
		Aliases: []string{"k8s"},
		Short:   "Get executors from Kubernetes while tasks wait",
		Long: `Create pods while tasks wait that would fit them. Each runs an executor, which
offers the pod's limits and leaves when it is idle. The image needs muster on
its PATH, and the pods must be able to connect to the driver.

The cluster is the one that kubectl would use: that of your kubeconfig or, in a
pod, the pod's own. The pods get the driver's secret through a Secret.`,
		Example: `  muster launch kubernetes --image registry.example/muster:1 --cpus 4 --mem 16G
  muster launch kubernetes --name gpu --pod-template gpu.yaml --max-workers 4`,
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			if args, cfg.Options = splitAtDash(cmd, args); len(args) > 0 {
				return fmt.Errorf("`muster launch kubernetes` did not expect %q; name the image with --image", args[0])
			}
			if cmd.Flags().Changed("cpus") && overrides.CPUs < 1 || overrides.GPUs < 0 {
				return errors.New("--cpus and --gpus take a whole number above 0")
			}
			if cfg.Template, err = readPodTemplate(templateFile, overrides); err != nil {
				return err
			}
			return cfg.Check()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&overrides.Image, "image", "", "the `IMAGE` of the pods (default: the template's)")
	flags.IntVar(&cfg.MaxWorkers, "max-workers", 10, "have at most `N` pods pending or running")
	flags.StringVar(&templateFile, "pod-template", "", "`FILE` with a Pod in YAML or JSON, for volumes, node selectors and the like")
	flags.IntVar(&overrides.CPUs, "cpus", 0, "limit each pod to `N` cores (default: the template's, or 1)")
	flags.Var((*shell.Size)(&overrides.Memory), "mem", "limit each pod to this much memory (default: the template's, or 2G)")
	flags.IntVar(&overrides.GPUs, "gpus", 0, "give each pod `N` GPUs (default: the template's)")
	flags.Var((*shell.Amounts)(&cfg.Resources), "resource", "something else that each executor offers; repeatable")
	flags.Var((*shell.Duration)(&cfg.IdleTimeout), "idle-timeout", "end a pod after so long without a task")
	flags.StringVar(&cfg.Name, "name", "", "a `NAME` that tells this launcher from others of the same driver")
	flags.StringVar(&cfg.Kubernetes.Kubeconfig, "kubeconfig", "", "the kubeconfig `FILE` (default $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&cfg.Kubernetes.Context, "context", "", "the `NAME` of its context to use (default: the current one)")
	flags.StringVarP(&cfg.Kubernetes.Namespace, "namespace", "n", "", "the `NAME` of the pods' namespace (default: the template's, or the context's)")
	flags.StringVar(&cfg.PodDriver, "pod-driver", "", "the `HOST:PORT` at which pods reach the driver (default: as this machine does)")
	flags.StringVar(&cfg.PodSecret, "pod-secret", "", "the `NAME` of a Secret that holds the driver's secret (default: create one)")
	flags.Var((*shell.Duration)(&patience), "wait-for-driver", "at the start, give the driver so long to answer")
	return launching(env, cmd, &patience, func(ctx context.Context, c *client.Client, cluster launch.Cluster) error {
		cfg.Cluster = cluster
		return kubernetes.Run(ctx, c, cfg)
	})
}

func readPodTemplate(file string, overrides kubernetes.Overrides) (*kubernetes.Template, error) {
	if file == "" {
		return kubernetes.ParseTemplate(nil, overrides)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the pod template: %w", err)
	}
	template, err := kubernetes.ParseTemplate(text, overrides)
	if err != nil {
		return nil, fmt.Errorf("the pod template %s: %w", file, err)
	}
	return template, nil
}
