package pulumitest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
)

// UseLanguageHosts lets Pulumi run TypeScript and Python programs.
func (s *Stack) UseLanguageHosts() {
	s.t.Helper()
	s.Use("pulumi-language-nodejs", "pulumi-language-python", "pulumi-language-python-exec")
}

// UseGo lets Pulumi run the project's Go program. Pulumi's Go host cannot be built as the other
// tools are, so it is used only if it is on PATH. Otherwise the program is started from here.
func (s *Stack) UseGo() {
	s.t.Helper()
	if _, err := exec.LookPath("pulumi-language-go"); err == nil {
		delete(s.Env, "PULUMI_IGNORE_AMBIENT_PLUGINS")
		return
	}
	host := &goHost{stack: s}
	stop := make(chan bool)
	handle, err := rpcutil.ServeWithOptions(rpcutil.ServeOptions{
		Cancel: stop,
		Init: func(server *grpc.Server) error {
			rpc.RegisterLanguageRuntimeServer(server, host)
			return nil
		},
	})
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		close(stop)
		require.NoError(s.t, <-handle.Done)
	})
	s.client = fmt.Sprint("127.0.0.1:", handle.Port)
}

// goHost is reached as the Automation API's inline programs are, through the CLI's --client option.
type goHost struct {
	rpc.UnimplementedLanguageRuntimeServer
	stack *Stack
}

func (*goHost) GetPluginInfo(context.Context, *emptypb.Empty) (*rpc.PluginInfo, error) {
	return &rpc.PluginInfo{}, nil
}

func (*goHost) GetRequiredPackages(context.Context, *rpc.GetRequiredPackagesRequest) (*rpc.GetRequiredPackagesResponse, error) {
	return &rpc.GetRequiredPackagesResponse{}, nil
}

func (h *goHost) Run(ctx context.Context, req *rpc.RunRequest) (*rpc.RunResponse, error) {
	config, err := json.Marshal(req.GetConfig())
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", "run", ".")
	cmd.Dir = h.stack.Dir
	cmd.Env = append(sandbox.List(h.stack.Env), sandbox.List(map[string]string{
		pulumi.EnvProject: req.GetProject(),
		pulumi.EnvStack:   req.GetStack(),
		pulumi.EnvConfig:  string(config),
		pulumi.EnvDryRun:  strconv.FormatBool(req.GetDryRun()),
		pulumi.EnvMonitor: req.GetMonitorAddress(),
		pulumi.EnvEngine:  req.GetArgs()[0],
	})...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	return &rpc.RunResponse{}, nil
}

// Link makes a directory of the repository appear in the project under another name.
func (s *Stack) Link(name, dir string) {
	s.t.Helper()
	require.NoError(s.t, os.Symlink(Path(dir), filepath.Join(s.Dir, name)))
}

// Enter makes the stack's environment that of the test process until the test ends,
// since the Automation API hands that on. The test cannot be parallel.
func (s *Stack) Enter() {
	s.t.Helper()
	for _, name := range sandbox.PrivateNames() {
		s.t.Setenv(name, "")
		require.NoError(s.t, os.Unsetenv(name))
	}
	for name, value := range s.Env {
		s.t.Setenv(name, value)
	}
}
