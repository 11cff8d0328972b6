//! The launch trace: images' layers in `layers.csv`, and the pods that need them in `pods.csv`.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use crate::policy::launch::ImageName;
use crate::replay::table::{Table, TableError};

const MOST_ROWS: usize = 2_000_000;
const MOST_LAYERS: usize = 128;

/// An image.
#[derive(Debug, Clone, PartialEq)]
pub struct TracedImage {
    /// Its name.
    pub name: ImageName,
    /// The number and the bytes of each layer, lowest first.
    pub layers: Vec<(usize, u64)>,
}

impl TracedImage {
    pub(super) fn bytes(&self) -> u64 {
        self.layers.iter().map(|(_, bytes)| bytes).sum()
    }
}

/// A pod's whole life.
#[derive(Debug, Clone, PartialEq)]
pub struct TracedPod {
    /// Its name.
    pub name: String,
    /// Its workload's number.
    pub workload: usize,
    /// Its image's position.
    pub image: usize,
    /// When it arrives, in seconds.
    pub start: f64,
    /// When it leaves.
    pub end: f64,
}

/// Images and pods.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trace {
    /// The images.
    pub images: Vec<TracedImage>,
    /// The pods, in the file's order.
    pub pods: Vec<TracedPod>,
}

pub(super) fn image_in(table: &Table, column: usize) -> Result<ImageName, TableError> {
    ImageName::parse(table.text(column)).ok_or_else(|| table.cell_error(column, "is not an image's name"))
}

pub(super) fn next_row(table: &mut Table, rows: usize) -> Result<bool, TableError> {
    match table.next_row()? {
        true if rows == MOST_ROWS => Err(table.error(format!("a file may have at most {MOST_ROWS} rows"))),
        false if rows == 0 => Err(table.file_error("has no rows".to_owned())),
        more => Ok(more),
    }
}

impl Trace {
    /// Reads the two files from a folder.
    pub fn read(folder: &Path) -> Result<Self, TableError> {
        let (layers, mut table) = (Table::open_in(folder, "layers.csv")?, Table::open_in(folder, "pods.csv")?);
        let images = read_images(layers)?;
        let [name, workload, image, start, end] =
            ["pod", "workload", "image", "start", "end"].map(|it| table.column(it));
        let (name, workload, image, start, end) = (name?, workload?, image?, start?, end?);
        let (mut pods, mut names, mut workloads) = (Vec::new(), IndexSet::new(), IndexSet::new());
        while next_row(&mut table, pods.len())? {
            let pod = TracedPod {
                name: table.filled(name)?.to_owned(),
                workload: workloads.insert_full(table.filled(workload)?.to_owned()).0,
                image: images
                    .get_index_of(&image_in(&table, image)?)
                    .ok_or_else(|| table.cell_error(image, "is not in layers.csv"))?,
                start: table.number(start)?,
                end: table.number(end)?,
            };
            if !names.insert(pod.name.clone()) {
                return Err(table.cell_error(name, "names an earlier pod too"));
            }
            if pod.end < pod.start {
                return Err(table.cell_error(end, "is before the pod's start"));
            }
            pods.push(pod);
        }
        Ok(Self { images: images.into_iter().map(|(name, layers)| TracedImage { name, layers }).collect(), pods })
    }
}

fn read_images(mut table: Table) -> Result<IndexMap<ImageName, Vec<(usize, u64)>>, TableError> {
    let (image, layer, bytes) = (table.column("image")?, table.column("layer")?, table.column("bytes")?);
    let (mut images, mut sizes, mut rows) = (IndexMap::<_, Vec<_>>::new(), IndexMap::new(), 0);
    while next_row(&mut table, rows)? {
        let (size, known) = (table.number(bytes)? as u64, sizes.entry(table.filled(layer)?.to_owned()));
        let (number, layers) = (known.index(), images.entry(image_in(&table, image)?).or_default());
        if *known.or_insert(size) != size {
            return Err(table.cell_error(bytes, "is not the size that an earlier row gave the layer"));
        }
        // An image can have the same empty layer twice.
        layers.extend(Some((number, size)).filter(|layer| !layers.contains(layer)));
        if layers.len() > MOST_LAYERS {
            return Err(table.cell_error(image, &format!("has more than {MOST_LAYERS} layers")));
        }
        rows += 1;
    }
    Ok(images)
}
