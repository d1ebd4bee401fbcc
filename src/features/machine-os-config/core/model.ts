/** One model for both versions of MachineOSConfig. */
import { parseImage, type Image } from '../../../core/images.ts';
import { memo } from '../../../core/memo.ts';
import { ANNOTATION, GLOBAL_SECRET_COPY } from '../../../core/names.ts';
import { annotation, type MachineOSConfig } from '../../../core/objects.ts';
import { imagesIn } from './containerfile.ts';

/** A value, and where in the object it is written. */
export interface Field<T> {
  readonly path: string;
  readonly value: T;
}

export interface MachineOSConfigModel {
  readonly name: string;
  readonly pool: string;
  readonly alpha: boolean;
  readonly pushSpec: Field<string>;
  readonly builtImage?: Image;
  readonly pushSecret: Field<string | undefined>;
  readonly baseSecret: Field<string | undefined>;
  /** Overrides of the cluster's base and extensions images. */
  readonly baseImage?: string;
  readonly extensionsImage?: string;
  readonly extraImages: Field<readonly Image[]>;
  readonly currentSecret: Field<string | undefined>;
  readonly deliveredSecret: Field<string | undefined>;
}

const field = <T>(path: string, value: T): Field<T> => ({ path, value });
const nameIn = (reference?: { name?: string }) => reference?.name || undefined;

export const modelOf = memo((config: MachineOSConfig): MachineOSConfigModel => {
  const { spec = {}, metadata } = config;
  const alpha = config.apiVersion?.endsWith('/v1alpha1') ?? false;
  const [root, inputs = {}] = alpha ? ['spec.buildInputs', spec.buildInputs] : ['spec', spec];
  const pushSpec = alpha
    ? field(`${root}.renderedImagePushspec`, spec.buildInputs?.renderedImagePushspec ?? '')
    : field(`${root}.renderedImagePushSpec`, spec.renderedImagePushSpec ?? '');
  return {
    name: metadata.name,
    pool: nameIn(spec.machineConfigPool) ?? metadata.name,
    alpha,
    pushSpec,
    builtImage: parseImage(pushSpec.value),
    pushSecret: field(`${root}.renderedImagePushSecret`, nameIn(inputs.renderedImagePushSecret)),
    baseSecret: field(`${root}.baseImagePullSecret`, nameIn(inputs.baseImagePullSecret)),
    baseImage: spec.buildInputs?.baseOSImagePullspec || undefined,
    extensionsImage: spec.buildInputs?.baseOSExtensionsImagePullspec || undefined,
    extraImages: field(
      `${root}.containerFile`,
      (inputs.containerFile ?? []).flatMap(({ content = '' }) => imagesIn(content)),
    ),
    currentSecret: field(
      'spec.buildOutputs.currentImagePullSecret',
      nameIn(spec.buildOutputs?.currentImagePullSecret),
    ),
    deliveredSecret: field(
      `metadata.annotations[${ANNOTATION.nodePullSecret}]`,
      annotation(config, ANNOTATION.nodePullSecret) || undefined,
    ),
  };
});

/** With v1 the operator makes this copy, after the first MachineOSConfig, and keeps it equal to the global secret. */
export const meansGlobalSecret = ({ alpha }: MachineOSConfigModel, name: string): boolean =>
  !alpha && name === GLOBAL_SECRET_COPY;

/** The secrets that it names in the operator's namespace. */
export const secretsNamedBy = (model: MachineOSConfigModel): string[] =>
  [model.pushSecret, model.baseSecret, model.currentSecret, model.deliveredSecret].flatMap(({ value }) =>
    value === undefined || meansGlobalSecret(model, value) ? [] : [value],
  );
