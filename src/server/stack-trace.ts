import { readFileSync } from 'node:fs';
import { SourceMap, type SourceMapPayload } from 'node:module';
import { fromBase64 } from '../core/json.ts';

const INLINE_MAP = '//# sourceMappingURL=data:application/json;base64,';

function readSourceMap(bundle: string): SourceMap | undefined {
  const lastLine = readFileSync(new URL(bundle), 'latin1').trimEnd().split('\n').at(-1);
  return lastLine?.startsWith(INLINE_MAP)
    ? new SourceMap(JSON.parse(fromBase64(lastLine.slice(INLINE_MAP.length))) as SourceMapPayload)
    : undefined;
}

/** Read at the first stack trace. Node's --enable-source-maps would parse it at start, and keep more in memory. */
let sourceMap: SourceMap | undefined;

/** Turns the bundle's positions into `src/file.ts:line:column`. A library's frames stay as they are. */
export function withSourcePositions(stack: string): string {
  return stack.replace(
    /(file:\/\/\S+):(\d+):(\d+)/g,
    (position, file: string, line: string, column: string) => {
      if (file !== import.meta.url) return position;
      sourceMap ??= readSourceMap(file);
      const entry = sourceMap?.findEntry(Number(line) - 1, Number(column) - 1);
      if (!entry || !('originalSource' in entry)) return position;
      // Where nothing is mapped, Node answers with the last entry before it.
      if (entry.generatedLine !== Number(line) - 1 || !entry.originalSource.startsWith('src/')) {
        return position;
      }
      return `${entry.originalSource}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
    },
  );
}
