package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/postern-mcp/postern/internal/config"
	"github.com/postern-mcp/postern/internal/doctor"
	"github.com/postern-mcp/postern/internal/setup"
	"github.com/postern-mcp/postern/internal/setup/service"
	"github.com/postern-mcp/postern/internal/status"
)

// settleFor is how long a new service gets to start, to obtain its certificates and to download its children.
const settleFor = 90 * time.Second

// startService returns once the service answers. From then on, this process is the service's user.
func startService(ctx context.Context, machine *service.Machine, plan *setup.Plan) error {
	if err := machine.Install(ctx, plan.Reach); err != nil {
		return err
	}
	for deadline := time.Now().Add(settleFor); time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		if status.Running(plan.DataDir) {
			fmt.Println("Started postern.service, which also starts at boot.")
			return machine.BecomeUser()
		}
		if err := machine.Failure(ctx); err != nil {
			return err
		}
	}
	return errors.New("the service is still starting; see `journalctl -u postern`, and run this again")
}

// examineService shows what `postern status` and `postern doctor` say of a new service.
func examineService(ctx context.Context, plan *setup.Plan) error {
	if plan.Domain != "" {
		fmt.Println("Waiting for the certificate.")
	}
	report, err := status.Ask(ctx, plan.DataDir)
	for deadline := time.Now().Add(settleFor); err == nil && report.Running && !report.OK && time.Now().Before(deadline); {
		time.Sleep(time.Second)
		report, err = status.Ask(ctx, plan.DataDir)
	}
	if err != nil {
		return err
	}
	fmt.Println()
	printStatus(report)
	fmt.Println()

	exam := doctorCommand{location: location{DataDir: plan.DataDir}}
	options := doctor.Options{
		URL: plan.Config.PublicURL + "/mcp", Bearer: plan.Secret(setup.PasswordVariable), Status: exam.askStatus, Timeout: doctor.DefaultTimeout, Version: version(),
	}
	if options.Roots, err = config.ReadRoots(plan.ACME.CAFile); err != nil {
		return err
	}
	options.Progress = func(step doctor.Step) {
		if step.Status != doctor.NotReached { // those for a JWT, or after a failure
			printStep(step)
		}
	}
	if err := errors.Join(report.Err(), exam.examine(ctx, options)); err != nil {
		return fmt.Errorf("%w\nThe service keeps trying, and the tokens above stay good. Mend the cause, then run `postern status` and `postern doctor`", err)
	}
	return nil
}
