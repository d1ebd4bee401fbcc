import type { Command } from 'commander';

/** Collects the values of an option that may be repeated. */
export const repeated = (value: string, earlier: readonly string[] = []): string[] => [...earlier, value];

/** The options that every command takes, as kubectl spells them. */
export function defineClusterOptions(program: Command): void {
  program
    .option('--kubeconfig <file>', 'the kubeconfig to use')
    .option('--context <name>', "the kubeconfig's context to use")
    .option('--as <user>', 'the user or ServiceAccount to impersonate')
    .option('--as-group <group>', 'a group to impersonate; may be repeated', repeated);
}
