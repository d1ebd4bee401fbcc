import type { Command } from 'commander';

/** The options that every command takes, as kubectl spells them. */
export function defineClusterOptions(program: Command): void {
  program
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context to use");
}
