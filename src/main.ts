#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { runProgram } from './cli/program.ts';

// Optimising undici's WebAssembly HTTP parser takes 30 MiB, and our replies are too short to repay it.
setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');

await runProgram(process.argv);
