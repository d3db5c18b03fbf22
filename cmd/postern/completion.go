package main

import "fmt"

// Each script has the shell run postern with COMP_LINE set, which kongplete answers.
var completionScripts = map[string]string{
	"bash": "complete -o default -C postern postern",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C postern postern",
	"fish": "complete -c postern -a '(env COMP_LINE=(commandline -cp) postern)'",
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return `Add the line for your shell to its start-up file:
  eval "$(postern completion bash)"     # ~/.bashrc
  eval "$(postern completion zsh)"      # ~/.zshrc, after compinit
  postern completion fish | source      # ~/.config/fish/config.fish`
}

func (c *completionCommand) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
