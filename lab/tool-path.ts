/** Prints where one of the lab's programs is, installing it if need be: `npm run tool helm`. */
import { tool } from './tools.ts';

console.log(tool(process.argv[2] as Parameters<typeof tool>[0]));
