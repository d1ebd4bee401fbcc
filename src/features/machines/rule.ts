/** What the rules that account for machines are given. */
import type { Platform } from '../../core/platform.ts';
import type { CommandContext } from '../../runtime/command.ts';
import type { Account, JoinedMachine } from './core/machine.ts';
import type { PoolAccount } from './pools.ts';
import type { Question } from './question.ts';

export interface Survey {
  readonly context: CommandContext;
  readonly question: Question;
  /** By the API server's clock. */
  readonly now: number;
  /** Undefined on plain Kubernetes. */
  readonly platform?: Platform;
  readonly pools: readonly PoolAccount[];
}

/** Says what one kind of evidence shows of a machine, or nothing if it has none of that kind. May throw Unreadable. */
export type MachineRule = (
  machine: JoinedMachine,
  survey: Survey,
) => Account | undefined | Promise<Account | undefined>;
