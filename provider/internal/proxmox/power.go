package proxmox

import "context"

// powerOn starts or resumes the VM.
type powerOn struct{ afterRestart bool }

func (powerOn) String() string  { return "start" }
func (s powerOn) Routine() bool { return s.afterRestart }

func (powerOn) Apply(ctx context.Context, j *job) error {
	err := j.common.Start(ctx)
	if err == nil {
		j.staleImage = false // A start rebuilds the cloud-init drive.
	}
	return err
}
