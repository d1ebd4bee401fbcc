/** Every command gives one of three answers. A command that could not run cannot tell. */
export const EXIT = { yes: 0, no: 1, 'cannot tell': 2 } as const;

export type Answer = keyof typeof EXIT;
